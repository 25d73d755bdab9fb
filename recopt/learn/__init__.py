"""Recourse-aware trees and forests, and relabeling."""
