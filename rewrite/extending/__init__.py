"""Make passes of users' own Python functions. See `docs/surgery.md`."""
