"""The rules, one file a subject. Each file's first line heads its part of the manual."""
