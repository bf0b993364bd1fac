"""Search for schedules with TVM's tuners, and build with their logs."""
