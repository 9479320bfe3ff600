"""The guest's side of E2B's code interpreter. docs/e2b-interpreter.md is its manual.

client        one for each call: hands its arguments, stdout and stderr to the server
server        imports the libraries once, and forks each context
context       runs one cell at a time in its kernel, and replaces a kernel that dies
*_kernel      how a context drives ipykernel or bash
ipython       what runs inside ipykernel
"""
