# It imports the first release, not this one.
collect_ignore = ["make_folder.py"]
