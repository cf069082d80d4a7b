"""What the unknown share is made of: its clusters, their shares and examples, and a plane to draw them in.

Start at `clustering.py`. docs/method.md has the method.
"""
