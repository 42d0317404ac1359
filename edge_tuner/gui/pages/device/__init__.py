"""The Device page: what do I have?"""
