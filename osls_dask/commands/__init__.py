"""A file or a folder for each command. The CLI and the Python API call the function that has the command's name.

A command checks its input as far as it can before it first needs the cluster. An `outputs` argument lists the files
that the caller will write, so that the command can refuse to overwrite one of its inputs.
"""
