"""The commands and their options, by subject. Each imports its work when it runs, so that --help stays quick."""
