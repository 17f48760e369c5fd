"""The built-in tasks. Each is written as a user would write a plant."""
