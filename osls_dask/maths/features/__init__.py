"""The feature map φ: its blocks, and how they are chosen from the pilot sample. Start at feature_map.py."""
