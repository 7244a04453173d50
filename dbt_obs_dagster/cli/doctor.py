"""The doctor command."""


def doctor() -> None:
    raise NotImplementedError
