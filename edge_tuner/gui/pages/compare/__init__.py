"""The Compare page: which was better?"""
