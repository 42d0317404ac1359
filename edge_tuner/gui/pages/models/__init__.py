"""The Models page, which answers: which model should I take, and which device is enough?"""
