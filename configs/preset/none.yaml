# @package _global_
# No overrides: the algorithm's defaults apply.
{}
