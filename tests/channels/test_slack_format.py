import re

from hypothesis import given
from hypothesis import strategies as st

from dbt_obs_dagster.channels.file import as_text
from dbt_obs_dagster.channels.slack_format import slack_payload
from dbt_obs_dagster.domain.alerts import Item, Message
from tests.support.slack_server import fault_in

pieces = st.sampled_from(["<!channel>", "<@U1>", "&", "```", "`", "😀", "\n", "a ", "\x1b[2J"])
texts = st.builds(lambda piece, times: piece * times, pieces, st.sampled_from([1, 40, 3000]))
items = st.builds(Item, texts, texts, st.lists(texts, max_size=4).map(tuple), texts, texts)


@given(
    texts,
    texts,
    st.lists(items, min_size=1, max_size=3),
    st.sampled_from([1, 70]),
    st.lists(texts, max_size=12),
)
def test_any_text_stays_text_within_slacks_limits(title, context, some, times, owners):
    message = Message(title, context, tuple(some * times), (context,), owners=tuple(owners))
    payload = slack_payload(message, lambda _: None)
    assert fault_in(payload) is None
    sections = [block["text"] for block in payload["blocks"] if block["type"] == "section"]
    assert all(section["verbatim"] for section in sections)
    assert not re.search("[<>]", payload["text"] + "".join(s["text"] for s in sections))
    assert "\x1b" not in as_text(message)
