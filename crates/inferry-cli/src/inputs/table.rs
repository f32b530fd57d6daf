//! A model's inputs from a table with a column for each.

use std::io::{BufRead, Read};

use anyhow::{Context, Result};
use inferry::tensor::Memory;
use inferry::{DType, Port, Tensor};

use super::cells::{self, DecimalMarks};
use super::{matrix, shape};
use crate::formats::elements::Elements;
use crate::formats::table::{Head, Table, position_of};

/// The columns named after any of `ports`. If there are none, the table is for the input `sole`:
/// its `text` column for strings, and otherwise all of it.
pub(super) fn read<'p>(
    mut head: Head<impl BufRead>,
    ports: &'p [Port],
    sole: Option<&'p Port>,
    memory: &Memory,
) -> Result<Vec<(&'p Port, Tensor)>> {
    let takes_strings = |port: &Port| shape::declared(port).0 == Some(DType::String);
    // The columns x, y and z are all for an input `x` that takes rows of several numbers.
    let takes_column = |port: &&Port| {
        let may_take_all = sole == Some(*port) && !takes_strings(port);
        let dims = shape::declared(port).1.unwrap_or_default();
        dims.iter().skip(1).all(|dim| dim.size().map_or(!may_take_all, |size| size == 1))
    };
    let mut wanted: Vec<(&Port, &str)> =
        ports.iter().filter(takes_column).map(|port| (port, port.name.as_str())).collect();
    let mut header = head.find_header(&wanted.iter().map(|(_, name)| *name).collect::<Vec<_>>())?;
    match (header, sole) {
        (None, Some(port)) if takes_strings(port) => {
            wanted = vec![(port, "text")];
            header = head.find_header(&["text"])?;
        }
        (None, Some(port)) => return Ok(vec![(port, matrix::read(head, port, memory)?)]),
        _ => {}
    }
    let Some((separator, position)) = header else {
        return Err(head.lacks(&super::names(ports), "name the columns as the model's inputs"));
    };
    columns(head.table(separator, position)?, &wanted, memory)
}

fn columns<'p>(
    table: Table<impl Read>,
    wanted: &[(&'p Port, &str)],
    memory: &Memory,
) -> Result<Vec<(&'p Port, Tensor)>> {
    let mut columns = Vec::new();
    for &(port, name) in wanted {
        // A column that has the very name of one input is not also for that name in another case.
        let is_free = |at: &usize| {
            &table.columns[*at] == name || wanted.iter().all(|(_, own)| *own != &table.columns[*at])
        };
        if let Some(at) = position_of(name, &table.columns)?.filter(is_free) {
            columns.push((port, at, cells::elements_of(port, memory)));
        }
    }
    let (names, mut marks) = (table.columns.clone(), DecimalMarks::default());
    for row in table {
        let row = row?;
        for (_, at, elements) in &mut columns {
            cells::push(elements, &row, *at, &names, &mut marks)?;
        }
    }
    marks.check()?;
    let finish = |(port, _, elements): (&'p Port, usize, Elements)| {
        let column = elements.finish().with_context(|| format!("column {:?}", port.name))?;
        Ok((port, shape::of_list(column, port)?))
    };
    columns.into_iter().map(finish).collect()
}
