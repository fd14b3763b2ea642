# The pieces that serve the rows of NODES in tessera/choreo/_vocabulary.py. The build finds a row's
# functions by their names, in any .pxd here. For the row NAME they take a Lane and its arguments:
#
#   whole_NAME   its value in an integer body, if its family is "any" or "integer"
#   real_NAME    its value in a float body, if its family is "any" or "float"
