"""What happens to documents, with the settings, the workspace, the stage graph and the command line."""
