"""CSV and TSV files, which pyarrow parses.

text.py     a file's bytes, unpacked and in UTF-8
head.py     its separator and its header
blocks.py   its rows, a few megabytes at a time
values.py   the type of a column, from all of its values
scan.py     the first reading, on the workers: a file states neither its rows nor its types
reader.py   the data set, and the later readings
"""
