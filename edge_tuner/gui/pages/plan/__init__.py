"""The Plan page: will it fit, and how?"""
