"""Tells an outside monitor that sweeps still happen."""

from http.client import HTTPException
from urllib.request import urlopen


def ping(url: str) -> str | None:
    """Requests the URL and returns what went wrong, if anything. The secret URL is left out."""
    try:
        if not url.startswith(("https://", "http://")):
            raise ValueError(url)
        urlopen(url, timeout=5).close()
    except OSError as error:
        return f"The heartbeat URL did not answer: {getattr(error, 'reason', None) or error}"
    except (ValueError, HTTPException):
        return "The heartbeat URL is not a working http or https URL."
    return None
