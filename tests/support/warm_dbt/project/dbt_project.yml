# One node of each kind, for the warm-up. It uses the tiny project's profile.
name: every_kind
profile: tiny
on-run-start: select 1
