# The pieces that serve the rows of OPERATIONS in tessera/choreo/_vocabulary.py. The build finds a
# row's functions by their names, in any .pxd here, and derives the dispatch. For the row NAME:
#
#   perform_NAME     one step of a run. It gives a status, or BLOCKED, and moves no data if m.dry
#   translate_NAME   that step as operations of the explorer; it is called just after the step
#   admit_NAME       optional: the rules that its fields must keep, as the program is loaded
#
# and if the row has the trait BLOCKS:
#
#   explain_NAME     what an engine that is stuck there waits for
#   could_end_NAME   whether an operation that another engine has still to run could end that wait
