"""Hold the targets against a real TVM, on models that are made up as needed."""
