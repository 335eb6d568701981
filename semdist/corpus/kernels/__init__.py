"""Compiled loops that find the lines, trees and fields of treebanks: arrays in, arrays out."""
