"""The Debian packages and the relocatable archive."""
