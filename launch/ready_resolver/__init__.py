"""Making the ready model's resolver."""
