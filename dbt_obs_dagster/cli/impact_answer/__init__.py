"""The answer of `impact`, for a terminal and as a comment for a pull request."""
