"""Adopting trees and a regression that were trained elsewhere."""
