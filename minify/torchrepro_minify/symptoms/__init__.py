"""What can go wrong, one module each. `order.py` lists them."""
