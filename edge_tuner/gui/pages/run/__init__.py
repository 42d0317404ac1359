"""The Run page: how does it behave?"""
