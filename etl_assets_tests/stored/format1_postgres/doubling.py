from rates import RATE


def double(amount):
    return amount * RATE
