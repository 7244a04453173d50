"""What is worth an alert, who hears of it, and what they are told."""
