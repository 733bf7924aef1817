"""Files that are copied into an export. They import nothing of Wenmai."""
