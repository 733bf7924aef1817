"""What `wenmai remove` has named, and its copies."""
