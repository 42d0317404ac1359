"""The Tune page: what is best?"""
