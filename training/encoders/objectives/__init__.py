"""A module for each objective. A recipe names one of these, or a file of the user's that is written alike."""
