//! The frames between client, gateway and daemon.
//!
//! A frame is the sender's [`SCHEMA`], the length of the body, both little-endian, and the body. Every build must keep
//! this header, because it is how two builds find out that they differ.

use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::time::Duration;

use futures_util::StreamExt;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio_io_timeout::TimeoutReader;
use tokio_util::bytes::{Buf, BufMut, Bytes, BytesMut};
use tokio_util::codec::{Decoder, Encoder, FramedRead, LengthDelimitedCodec};

use super::SCHEMA;
use crate::codec;

/// The longest body that a daemon reads, and that a client does.
pub const QUERY_LIMIT: usize = 64 << 10;
pub const ANSWER_LIMIT: usize = codec::LIMIT;

const HEADER_SIZE: usize = size_of::<u64>() + size_of::<u32>();

#[derive(Debug, PartialEq, Eq)]
pub enum Frame {
    Body(Bytes),
    /// The sender was built from other sources, so the body means nothing here.
    OtherBuild,
}

struct FrameCodec(LengthDelimitedCodec);

impl FrameCodec {
    fn new(limit: usize) -> Self {
        let mut layout = LengthDelimitedCodec::builder();
        layout.little_endian().length_field_offset(size_of::<u64>()).length_field_type::<u32>().max_frame_length(limit);
        // The header stays in the frame, for its schema.
        Self(layout.num_skip(0).length_adjustment(HEADER_SIZE as isize).new_codec())
    }
}

impl Decoder for FrameCodec {
    type Item = Frame;
    type Error = io::Error;

    fn decode(&mut self, input: &mut BytesMut) -> io::Result<Option<Frame>> {
        Ok(self.0.decode(input)?.map(|mut frame| {
            let body = frame.split_off(HEADER_SIZE).freeze();
            if frame.get_u64_le() == SCHEMA { Frame::Body(body) } else { Frame::OtherBuild }
        }))
    }

    /// The start of a frame is dropped, so that a peer that dies as it writes looks like any that has gone.
    fn decode_eof(&mut self, input: &mut BytesMut) -> io::Result<Option<Frame>> {
        self.decode(input)
    }
}

impl Encoder<&[u8]> for FrameCodec {
    type Error = io::Error;

    fn encode(&mut self, body: &[u8], output: &mut BytesMut) -> io::Result<()> {
        if body.len() > self.0.max_frame_length() {
            return Err(io::Error::other(format!("a message of {} bytes is over the limit", body.len())));
        }
        output.reserve(HEADER_SIZE + body.len());
        output.put_u64_le(SCHEMA);
        output.put_u32_le(body.len() as u32);
        output.put_slice(body);
        Ok(())
    }
}

/// The frame that has `body`.
pub fn frame(body: &[u8]) -> io::Result<Bytes> {
    let mut frame = BytesMut::new();
    FrameCodec::new(ANSWER_LIMIT).encode(body, &mut frame)?;
    Ok(frame.freeze())
}

/// One end of a connection. There is no buffer for writing, since one would stay as large as a daemon's largest answer.
pub struct FrameStream<S>(FramedRead<Pin<Box<TimeoutReader<S>>>, FrameCodec>);

impl<S: AsyncRead> FrameStream<S> {
    /// Receiving fails on a body of over `limit` bytes, and once no byte has come for `silence`.
    pub fn new(stream: S, limit: usize, silence: Option<Duration>) -> Self {
        let mut reader = TimeoutReader::new(stream);
        reader.set_timeout(silence);
        Self(FramedRead::new(Box::pin(reader), FrameCodec::new(limit)))
    }

    pub async fn receive(&mut self) -> io::Result<Frame> {
        self.0.next().await.unwrap_or_else(|| Err(ErrorKind::UnexpectedEof.into()))
    }
}

impl<S: AsyncRead + AsyncWrite> FrameStream<S> {
    pub async fn send(&mut self, body: &[u8]) -> io::Result<()> {
        self.0.get_mut().write_all(&frame(body)?).await?;
        self.0.get_mut().flush().await
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::duplex;
    use tokio::time::sleep;

    use super::*;

    const SILENCE: Duration = Duration::from_secs(2);

    fn receiver<S: AsyncRead>(stream: S) -> FrameStream<S> {
        FrameStream::new(stream, QUERY_LIMIT, Some(SILENCE))
    }

    #[tokio::test]
    async fn frames_of_this_build_and_of_another_are_told_apart() {
        let mut foreign = frame(b"unknown").unwrap().to_vec();
        foreign[1] ^= 1;
        let bytes = [&frame(b"first").unwrap()[..], &foreign, &frame(b"").unwrap()].concat();
        let mut frames = receiver(&bytes[..]);
        for expected in [Frame::Body("first".into()), Frame::OtherBuild, Frame::Body(Bytes::new())] {
            assert_eq!(frames.receive().await.unwrap(), expected);
        }
    }

    #[tokio::test]
    async fn a_body_over_the_limit_is_refused_by_its_header() {
        let (largest, larger) = (frame(&[0; QUERY_LIMIT]).unwrap(), frame(&[0; QUERY_LIMIT + 1]).unwrap());
        assert!(receiver(&largest[..]).receive().await.is_ok());
        assert_eq!(receiver(&larger[..HEADER_SIZE]).receive().await.unwrap_err().kind(), ErrorKind::InvalidData);
    }

    #[tokio::test]
    async fn a_frame_that_is_cut_short_is_the_end_of_the_connection() {
        let whole = frame(b"body").unwrap();
        for length in 0..whole.len() {
            assert_eq!(receiver(&whole[..length]).receive().await.unwrap_err().kind(), ErrorKind::UnexpectedEof);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn the_deadline_is_on_silence_and_not_on_the_whole_frame() {
        let (mut far, near) = duplex(64);
        let mut frames = receiver(near);
        let trickle = async {
            for byte in frame(b"slow").unwrap() {
                sleep(SILENCE / 2).await;
                far.write_all(&[byte]).await.unwrap();
            }
        };
        assert_eq!(tokio::join!(trickle, frames.receive()).1.unwrap(), Frame::Body("slow".into()));
        assert_eq!(frames.receive().await.unwrap_err().kind(), ErrorKind::TimedOut);
    }
}
