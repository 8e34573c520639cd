"""What each command finds, as typed models. A record is one of these, as JSON."""
