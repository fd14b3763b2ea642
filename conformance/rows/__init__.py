"""The operators on rows. Their oracle is part of the operator set's, in ops/oracle/."""
