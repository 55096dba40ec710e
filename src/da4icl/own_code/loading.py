"""FORWARD"""

# ruff: noqa
from da4icl.user_code import Definition as Definition
from da4icl.user_code import Failed as Failed
from da4icl.user_code import UserFile as OwnFile
from da4icl.user_code import WrongResult as WrongResult
from da4icl.user_code import changed_input as changed_input
from da4icl.user_code import file_of as file_of
from da4icl.user_code import holding as holding
from da4icl.user_code import is_reference as is_reference
from da4icl.user_code import is_write_to_shared_array as is_write_to_shared_array
from da4icl.user_code import load as load
from da4icl.user_code import load_function as load_function
from da4icl.user_code import place_of as place_of
from da4icl.user_code import read_file as read
from da4icl.user_code import record_reads as record_reads
