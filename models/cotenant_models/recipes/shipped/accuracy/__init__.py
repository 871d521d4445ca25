"""The study behind the accuracy page and the README's table."""
