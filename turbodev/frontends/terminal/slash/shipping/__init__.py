"""From a change to a pull request: /review, /commit and /pr."""
