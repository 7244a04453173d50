"""What `status`, `why` and the report say."""
