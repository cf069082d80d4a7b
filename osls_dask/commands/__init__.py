"""A file for each command, which reads as that command's steps. The faces call the function of the command's name.

A job refuses all that it can before it first needs the cluster. Where it takes `outputs`, those are the files which
the caller will write, and which must therefore not be among those that are read.
"""
