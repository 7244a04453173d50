"""Turns attempts and other findings into alerts, and delivers them through one outbox."""
