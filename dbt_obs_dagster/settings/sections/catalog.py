"""The settings for OpenMetadata."""

from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from dbt_obs_dagster.settings.fields import Cron, Executable, HttpUrl, Location, Section

TOKEN_VARIABLE = "OPENMETADATA_JWT_TOKEN"

Name = Annotated[str, Field(min_length=1)]


class Catalog(Section):
    location: Location | None = None
    cron: Cron = "20 * * * *"
    docs_cron: Cron = "10 5 * * *"
    service: Name | None = None
    # OpenMetadata's name for a domain, by its tag.
    domains: dict[str, Name] = Field(default_factory=dict)
    overwrite: bool = True
    server: HttpUrl | None = None
    executable: Executable | None = None
    timeout_minutes: Annotated[float, Field(gt=0, le=1440)] = 30

    @field_validator("server")
    @classmethod
    def _api_url(cls, url: str | None) -> str | None:
        if url is None:
            return None
        parts = urlsplit(url)
        if "@" in parts.netloc or parts.query:
            raise ValueError(f"leave credentials out of it, and set {TOKEN_VARIABLE}")
        return url.rstrip("/").removesuffix("/api") + "/api"

    @model_validator(mode="after")
    def _executable_needs_a_server(self) -> Self:
        if self.executable and not self.server:
            raise ValueError("executable needs server too: the URL of OpenMetadata")
        return self
