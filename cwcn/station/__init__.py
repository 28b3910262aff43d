"""The station: a service that judges pictures, its record and its page. It serves either package's models."""
