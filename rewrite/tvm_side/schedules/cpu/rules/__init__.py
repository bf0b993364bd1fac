"""The schedules. A rule takes a stage of its kind, with those that belong to it, or declines."""
