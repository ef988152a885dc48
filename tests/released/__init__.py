"""What each release stored, for later ones to open. A folder is added for a release, and never changed."""
