"""The Playground page: does it answer sensibly?"""
