"""What the agent changed in files, and taking it back: take, compare, restore.

Git stores, packs and compares the contents, and reads the ignore rules, in a repository of
turbodev's own. The list of files is kept here, because git's index has no place for full modes,
empty folders or the files of a nested repository.
"""
