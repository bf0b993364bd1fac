"""What Relay fuses."""
