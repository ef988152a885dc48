"""The engine's arguments"""
